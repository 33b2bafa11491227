"""Best subsets: a local search for good ones, and branch and bound to prove them best."""

# These modules and the solvers import each other, which works only if the solvers begin.
import regcore.solvers  # noqa: F401
