"""Records, which are JSON objects held by column, and the operations that nodes share."""
