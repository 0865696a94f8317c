"""Plans that outlive a request, and the SQLite file that holds them.

`plan.py` says what a plan holds, and `setbacks.py` what went wrong. `ledger.py` saves
and finds both, `store.py` has the SQL, and `database.py` keeps a failing disk away from
requests. It decides nothing, and may import only the loose modules of `core`.
"""
