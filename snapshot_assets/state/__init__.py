"""What a root stores of itself: its settings, its receipts, and what each file needs next."""
