"""What lets work run unattended: published recipes, schedules, webhooks and lineage."""
