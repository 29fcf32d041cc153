"""Each module prints figures of the manual. Run it from the checkout: python -m benchmarks.NAME"""
