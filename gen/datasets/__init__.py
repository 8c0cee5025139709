"""From files to a task's rows, their splits and their neighbours."""
