"""Small tools that know nothing of tasks, models or configs."""
