"""What the verbs that grow the catalog need: briefs, a model to draft, and checks of proposed code."""
