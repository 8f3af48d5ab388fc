"""All that the router stores, and all the SQL."""
