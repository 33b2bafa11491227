# Times glmnet on request; bench/client.py states the protocol and bench/exchange.py the files.

suppressPackageStartupMessages(library(glmnet))
# Keep the whole grid: by default a path ends once the deviance stops changing.
glmnet.control(fdev = 0, devmax = 1)

reply <- function(...) {
  cat(..., "\n")
  flush(stdout())
}

# proc.time() counts only milliseconds.
now <- function() as.numeric(Sys.time())

read_workload <- function(directory) {
  read_all <- function(name, type = "double", size = 8) {
    file <- file.path(directory, name)
    readBin(file, type, n = file.size(file) / size, size = size)
  }
  header <- scan(file.path(directory, "header"), "", quiet = TRUE)
  shape <- as.integer(header[2:3])
  X <- if (header[1] == "CSC") {
    new("dgCMatrix",
      x = read_all("values"), Dim = shape,
      i = read_all("indices", "integer", 4), p = read_all("indptr", "integer", 4)
    )
  } else {
    # An R user's matrix is column-major already, so this conversion is off the clock.
    matrix(read_all("values"), shape[1], shape[2], byrow = header[1] == "C")
  }
  list(
    directory = directory, X = X, y = read_all("y"), alphas = read_all("alphas"),
    l1_ratio = as.numeric(header[4])
  )
}

serve <- function(work, method, tol, min_runs, duration) {
  control <- list(maxit = 1e7)
  if (tol != "None") control$thresh <- as.numeric(tol)
  reply("started", Sys.getpid())
  best <- Inf
  runs <- 0
  end <- now() + duration
  while (runs < min_runs || now() < end) {
    start <- now()
    fit <- glmnet(work$X, work$y,
      alpha = work$l1_ratio, lambda = work$alphas, standardize = FALSE,
      type.gaussian = method, control = control
    )
    best <- min(best, now() - start)
    runs <- runs + 1
  }
  reply("timed", best)
  writeBin(as.vector(as.matrix(fit$beta)), file.path(work$directory, "coefs"))
  writeBin(as.vector(fit$a0), file.path(work$directory, "intercepts"))
  reply("finished", 0)
}

# The first call loads code lazily, which must not count towards a cut-off.
for (X in list(diag(3), as(Matrix::Matrix(diag(3) + 1, sparse = TRUE), "generalMatrix"))) {
  glmnet(X, 1:3)
}
reply("ready", as.character(packageVersion("glmnet")))

requests <- file("stdin", "r")
work <- NULL
while (length(line <- readLines(requests, 1))) {
  request <- strsplit(line, "\t")[[1]]
  if (!identical(work$directory, request[1])) work <- read_workload(request[1])
  serve(work, request[2], request[3], as.numeric(request[5]), as.numeric(request[6]))
}
