# Times one exhaustive search for bench/subsets.py, and stores the best model of each size.
# Arguments: directory, nvmax. Prints the seconds; or with no arguments, the version.

library(leaps)
given <- commandArgs(trailingOnly = TRUE)
if (!length(given)) {
  cat(as.character(packageVersion("leaps")))
  quit()
}

path <- function(name) file.path(given[1], name)
read_all <- function(name) readBin(path(name), "double", n = file.size(path(name)) / 8)
y <- read_all("y")
X <- matrix(read_all("values"), length(y), byrow = scan(path("header"), "", quiet = TRUE)[1] == "C")
colnames(X) <- seq_len(ncol(X))
most <- as.integer(given[2])

times <- c()
while (sum(times) < 1) {
  start <- as.numeric(Sys.time())
  fit <- regsubsets(X, y, nvmax = most, method = "exhaustive", really.big = TRUE)
  times <- c(times, as.numeric(Sys.time()) - start)
}
models <- sapply(seq_len(most), function(size) coef(fit, size)[c("(Intercept)", colnames(X))])
models[is.na(models)] <- 0
writeBin(models[1, ], path("intercepts"))
writeBin(as.vector(models[-1, ]), path("coefs"))
cat(min(times))
