"""What a verb is written with: its declaration, its context and its endings."""
