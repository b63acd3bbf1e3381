"""All that reads or writes users' own systems, and the rule on which hosts it may reach."""
