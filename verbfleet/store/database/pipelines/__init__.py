"""Queries of published recipes, drafts, schedules and webhooks."""
