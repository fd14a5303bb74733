"""What a `Host` is made of: its stores, and the parts that use them."""
