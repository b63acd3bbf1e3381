"""Run by Alembic, inside the transaction that `database.schema.upgrade` holds."""

from alembic import context

context.configure(**context.config.attributes, transactional_ddl=True)
context.run_migrations()
