# Times one softImpute fit for bench/completion.py, and stores its factors beside the data.
# Arguments: directory, rows, columns, lambda, rank.max, type, thresh, least seconds to repeat for.

suppressPackageStartupMessages(library(softImpute))
given <- commandArgs(trailingOnly = TRUE)
if (!length(given)) {
  cat(as.character(packageVersion("softImpute")))
  quit()
}

path <- function(name) file.path(given[1], name)
read_all <- function(name, type, size) {
  readBin(path(name), type, n = file.size(path(name)) / size, size = size)
}
X <- new("Incomplete", new("dgCMatrix",
  x = read_all("values", "double", 8), Dim = as.integer(given[2:3]),
  i = read_all("indices", "integer", 4), p = read_all("indptr", "integer", 4)
))
complete <- function(thresh, maxit) {
  set.seed(0)
  suppressWarnings(softImpute(X,
    lambda = as.numeric(given[4]), rank.max = as.integer(given[5]), type = given[6],
    thresh = thresh, maxit = maxit
  ))
}

# The first call loads methods.
invisible(complete(1, 1))
times <- c()
while (sum(times) <= as.numeric(given[8])) {
  start <- as.numeric(Sys.time())
  fit <- complete(as.numeric(given[7]), 1e6)
  times <- c(times, as.numeric(Sys.time()) - start)
}
for (name in c("u", "d", "v")) writeBin(as.vector(fit[[name]]), path(name))
cat(min(times))
