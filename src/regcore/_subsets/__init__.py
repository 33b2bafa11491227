"""Best subsets: a local search for good ones, and branch and bound to prove them best."""
