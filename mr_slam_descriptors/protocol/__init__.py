"""The messages between robots and the server, and their encoding as bytes."""
