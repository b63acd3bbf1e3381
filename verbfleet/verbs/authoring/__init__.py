"""The verbs that grow the catalog, with their briefs, their model and their checks of proposed code."""
