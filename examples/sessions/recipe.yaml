recipe_id: sessions
title: Sessions from an event log
goal: Start a new session whenever a user has been away for more than a set time.
steps:
  - step_id: marked
    sql: |
      select *, coalesce(ts - lag(ts) over (partition by user_id order by ts) > to_minutes($gap), true) as starts
      from events
    params: {gap: 30}
  - step_id: sessions
    sql: |
      select user_id, session, min(ts) as started, datediff('second', min(ts), max(ts)) as seconds,
             string_agg(page, ' > ' order by ts) as path
      from (select *, count(*) filter (starts) over (partition by user_id order by ts) as session from marked)
      group by all
