"""What to do about a cause: typed actions, the plan that makes them agree, and their commands."""
