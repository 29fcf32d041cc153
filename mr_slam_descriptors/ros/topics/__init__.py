"""The publishers and subscriptions of the nodes."""
