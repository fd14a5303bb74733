"""Pi durable: one model of conversations, fed by either of its two kinds of storage."""
