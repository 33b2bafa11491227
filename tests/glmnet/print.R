# Prints a small data set and glmnet's results on it, a named row each, for tests/test_glmnet.py:
#     Rscript tests/glmnet/print.R > tests/glmnet/printed.txt

suppressPackageStartupMessages(library(glmnet))
glmnet.control(thresh = 1e-22, maxit = 1e7, epsnr = 1e-15, mxitnr = 1000)
cat("# Printed by print.R, with glmnet", paste0(packageVersion("glmnet"), "\n"))

show <- function(name, values) {
  cat(name, paste0(paste(signif(values, 9), collapse = " "), "\n"))
  invisible(values)
}

# Each output's intercept, and then its coefficients.
flat <- function(coefs) unlist(lapply(if (is.list(coefs)) coefs else list(coefs), as.numeric))
fit <- function(name, y, ..., lambda = 0.1) show(name, flat(coef(glmnet(X, y, ..., lambda = lambda))))

set.seed(1)
n <- 40
X <- show("X", round(t(t(matrix(rnorm(5 * n), n)) * c(1, 3, 0.5, 2, 1) + c(0, 1, -1, 2, 0)), 1))
signal <- drop(X %*% c(1, -0.3, 1, 0, 0))
y <- show("y", round(5 + 3 * signal + 2 * rnorm(n), 1))
second <- show("second", round(X[, 4] - signal + rnorm(n), 1))
is_high <- show("is_high", as.numeric(signal + 1 + rlogis(n) > 0))
class <- show("class", findInterval(signal + rnorm(n), c(-2, -0.5)))
counts <- show("counts", rpois(n, exp(1 + signal / 2)))
weights <- show("weights", sample(4, n, replace = TRUE))
offset <- show("offset", round(rnorm(n) / 2, 1))
factors <- show("factors", c(0, 2, 0.5, Inf, 4))

fit("lasso", y)
fit("unstandardised", y, standardize = FALSE)
fit("ridge", y, alpha = 0, lambda = 2)
fit("elastic_net", y, alpha = 0.3)
fit("weights_and_offset", y, alpha = 0.3, weights = weights, offset = offset)
fit("no_intercept", y, alpha = 0.3, weights = weights, intercept = FALSE)
fit("penalty_factor", y, alpha = 0.3, penalty.factor = factors)
fit("exclude", y, penalty.factor = c(0, 2, 0.5, 7, 4), exclude = 4)
fit("limits", y, lower.limits = -0.5, upper.limits = c(2, 1, 9, 0, 1))
fit("family_object", y, gaussian(), alpha = 0.3)
fit("binomial", is_high, "binomial", alpha = 0.3, weights = weights)
fit("binomial_counts", cbind(weights, counts), "binomial", lambda = 0.02)
fit("poisson", counts, "poisson", alpha = 0.3, offset = offset)
fit("gamma", counts + 0.5, Gamma("log"), alpha = 0.3)
fit("multinomial", class, "multinomial", alpha = 0.3)
fit("grouped", class, "multinomial", alpha = 0.3, type.multinomial = "grouped")
fit("mgaussian", cbind(y, second), "mgaussian", alpha = 0.3, lambda = 1)

path <- glmnet(X, y)
show("grid", path$lambda)
show("df", path$df)
show("dev_ratio", path$dev.ratio)
show("wide_grid", glmnet(X[1:4, ], y[1:4])$lambda[1:3])
show("binomial_grid", glmnet(X, is_high, "binomial", alpha = 0.3)$lambda[1:3])
show("binomial_ridge_grid", glmnet(X, is_high, "binomial", alpha = 0)$lambda[1:3])
show("dfmax", glmnet(X, y, control = list(dfmax = 2))$df)

lambda <- show("lambda", c(2, 1, 0.5, 0.2, 0.1, 0.02))
show("relaxed", flat(coef(glmnet(X, y, lambda = lambda, relax = TRUE), s = 1, gamma = 0.25)))
logistic <- glmnet(X, is_high, "binomial", lambda = 0.1)
show("link", predict(logistic, X[1:3, ]))
show("response", predict(logistic, X[1:3, ], type = "response"))

folds <- show("folds", rep(1:4, length.out = n))
uneven <- show("uneven", rep(1:3, c(20, 12, 8)))
cv <- function(name, y, ..., scale = 1) {
  result <- cv.glmnet(X, y, ..., lambda = scale * lambda, foldid = folds)
  show(name, c(result$cvm, result$cvsd))
  invisible(result)
}
squared <- cv("cv_mse", y)
show("chosen", c(squared$lambda.min, squared$lambda.1se))
show("cv_coef", flat(coef(squared)))
cv("cv_mae", y, type.measure = "mae")
show("cv_uneven", cv.glmnet(X, y, lambda = lambda, foldid = uneven)$cvm)
cv("cv_poisson", counts, family = "poisson")
for (measure in c("deviance", "class", "auc")) {
  cv(paste0("cv_", measure), is_high, family = "binomial", type.measure = measure, scale = 0.1)
}
