"""Do two names, or two records, mean the same thing?"""
