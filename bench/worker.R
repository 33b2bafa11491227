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

families <- c(
  squared = "gaussian", logistic = "binomial", multinomial = "multinomial", poisson = "poisson"
)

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
  y <- drop(matrix(read_all("y"), shape[1], as.integer(header[6]), byrow = TRUE))
  work <- list(
    directory = directory, X = X, y = y, alphas = read_all("alphas"),
    l1_ratio = as.numeric(header[4]), family = families[[header[7]]]
  )
  if (endsWith(header[5], "cv")) work$fold_of_row <- read_all("fold_of_row", "integer", 4) + 1L
  if (file.exists(file.path(directory, "offset"))) work$offset <- read_all("offset")
  if (is.matrix(y)) work$family <- "mgaussian"
  # glmnet divides a single y by its deviation, which weakens a ridge penalty by that factor.
  if (work$l1_ratio == 0 && work$family == "gaussian") {
    work$alphas <- work$alphas * sqrt(mean((y - mean(y))^2))
  }
  work
}

# Each of these makes the timed call, and returns a function that gives the answer off the clock.
# `run` calls glmnet or cv.glmnet with the request's settings.

as_answer <- function(fit, held_out = NULL) {
  betas <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  # By feature, then output, then alpha.
  coefs <- array(sapply(betas, as.matrix), c(dim(betas[[1]]), length(betas)))
  list(coefs = aperm(coefs, c(1, 3, 2)), intercepts = fit$a0, held_out = held_out)
}

plain_fit <- function(work, run) {
  fit <- run(glmnet, work$X, work$y, offset = work$offset)
  function() as_answer(fit)
}

serial_folds <- function(work, run) {
  folds <- work$fold_of_row
  cv <- run(cv.glmnet, work$X, work$y, foldid = folds, keep = TRUE)
  function() as_answer(cv$glmnet.fit, rowsum((cv$fit.preval - work$y)^2, folds) / tabulate(folds))
}

# cv.glmnet's own parallel mode needs a further package; this forks as doMC would.
parallel_folds <- function(work, run, jobs) {
  solve_fold <- function(fold) {
    if (fold == 0) return(run(glmnet, work$X, work$y))
    test <- work$fold_of_row == fold
    is_gaussian <- work$family == "gaussian"
    # A classifier's folds keep C, which multiplies the sum of the losses.
    alphas <- work$alphas / if (is_gaussian) 1 else mean(!test)
    fit <- run(glmnet, work$X[!test, , drop = FALSE], work$y[!test], alphas = alphas)
    eta <- predict(fit, work$X[test, , drop = FALSE])
    y <- work$y[test]
    colMeans(if (is_gaussian) (eta - y)^2 else -plogis((2 * y - 1) * eta, log.p = TRUE))
  }
  results <- parallel::mclapply(0:max(work$fold_of_row), solve_fold, mc.cores = jobs)
  function() as_answer(results[[1]], do.call(rbind, results[-1]))
}

serve <- function(work, method, tol, jobs, min_runs, duration) {
  control <- list(maxit = 1e7)
  if (tol != "None") control$thresh <- as.numeric(tol)
  run <- function(solver, X, y, ..., alphas = work$alphas) {
    is_newton <- endsWith(method, "Newton")
    solver(X, y, ...,
      family = work$family, alpha = work$l1_ratio, lambda = alphas, standardize = FALSE,
      type.gaussian = if (is_newton) "naive" else method,
      type.logistic = if (is_newton) method else "Newton", control = control
    )
  }
  reply("started", Sys.getpid())
  best <- Inf
  runs <- 0
  end <- now() + duration
  while (runs < min_runs || now() < end) {
    start <- now()
    result <- if (is.null(work$fold_of_row)) {
      plain_fit(work, run)
    } else if (jobs == 1 && work$family == "gaussian") {
      serial_folds(work, run)
    } else {
      parallel_folds(work, run, jobs)
    }
    best <- min(best, now() - start)
    runs <- runs + 1
  }
  reply("timed", best)
  answer <- Filter(Negate(is.null), result())
  for (name in names(answer)) writeBin(as.vector(answer[[name]]), file.path(work$directory, name))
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
  numbers <- as.numeric(request[5:7])
  serve(work, request[2], request[3], numbers[1], numbers[2], numbers[3])
}
