# Writes made_up.csv and reference.txt, the answers of R and mgcv that test_against_r.py checks: Rscript reference.R
library(splines)
suppressMessages(library(mgcv))
set.seed(1)
n <- 48
d <- data.frame(
  y = round(rnorm(n), 2), x = round(rnorm(n), 2), z = round(runif(n, 1, 9), 1), m = round(rnorm(n), 2),
  k = sample(0:3, n, TRUE), f = sample(c("a", "b", "c"), n, TRUE), g = sample(c("u", "v"), n, TRUE), b = runif(n) < 0.5
)
d$m[c(which.max(d$x), 20, 30)] <- NA
write.csv(d, "made_up.csv", row.names = FALSE, quote = FALSE)
new <- transform(na.omit(d)[1:4, ], x = c(-4, 0.1, 0.7, 5), z = c(0.5, 3, 6, 12))

linear <- c(
  "1", ".", "x + f", "0 + f + g", "x + g + f - 1", "b - 1", "f * g", "f:g", "f:g - 1", "f:x", "x:f + g - 1", "f + f:g",
  "x * f * g - f:g", "z:x + x + z", "(x + f + g)^2", "(x + z + m)^3 - x:z", "f/x", "(f + g)/x", "x + g %in% f",
  "x:f + x:f:g", "x^2", "x - 1 + 1", "x - (z - 1) + 0", "poly(z, 2) * f", "poly(x, 2):poly(z, 2)",
  "poly(x, 1)", "poly(x, 5) + m", "poly(x, deg = 3, raw = T)",
  "bs(x)", "bs(x, 5) + m", "bs(m, df = 6, degree = 2)", "bs(x, df = 1, degree = 1)",
  "bs(x, knots = c(.5, -1e-3), intercept = TRUE)", "bs(x, df = 6, Boundary.knots = c(-1, 1))",
  "bs(z, knots = seq(3, 7, by = 2), degree = 1)", "bs(z, knots = quantile(z, c(.3, .6)))",
  "ns(x)", "ns(x, 2)", "ns(m, 4)", "ns(x, df = 4, intercept = TRUE)", "ns(x, knots = -1:1)",
  "ns(z, df = 4, Boundary.knots = c(2, 8))", "scale(x) + scale(m)", "scale(z, center = FALSE)",
  "factor(k)", "factor(k/3)", "factor(pmin(k, 2))", "relevel(factor(f), ref = 'b')", "factor(k, levels = c(3, 2, 1, 0))",
  "cut(z, c(0, 3, 6.5, Inf))", "cut(x, c(-Inf, 0, Inf), right = FALSE)", "cut(z, c(0, 4, 20), include.lowest = TRUE)",
  "I(f == 'a') + I(f %in% c('a', 'b'))", "I(!b & x > 0 | m > 0)", "I(k%%2) + I(k%/%2)", "I(-x^2) + I(2^-x) + I(z**2)",
  "I(x/1e5 + 100000*z - 3L + .5 + 1e-4 + 123456.789)", "ifelse(is.na(m), 0, m)", "ifelse(x > 0, 'p', 'n')",
  "log(z, 2) + sqrt(z) + round(x) + atan(x) + sin(2*pi*x) + abs(x) + plogis(x) + as.numeric(b)"
)
smooth <- c("s(x, bs = 'cr') + m + f", "s(x, bs = 'ps') + m", "s(z, k = 3, bs = 'cr') + s(x, k = 4, bs = 'ps')")

numbers <- function(x) paste(sprintf("%.12g", x), collapse = " ")
# A case is its formula, its columns, their sums with weights cos(row), its matrix on `new`, and its penalties.
case <- function(text, X, P, S = NULL) {
  c(text, paste(colnames(X), collapse = "\t"), numbers(cos(as.numeric(rownames(X))) %*% X), numbers(t(P)), S, "")
}
out <- character()
for (text in paste("y ~", linear)) {
  fit <- suppressWarnings(lm(as.formula(text), d))
  frame <- suppressWarnings(model.frame(terms(fit), new, xlev = fit$xlevels))
  out <- c(out, case(text, model.matrix(fit), model.matrix(terms(fit), frame)))
}
for (text in paste("y ~", smooth)) {
  fit <- gam(as.formula(text), data = d)
  penalties <- sapply(fit$smooth, function(s) numbers(c(s$rank, s$S[[1]])))
  out <- c(out, case(text, model.matrix(fit), predict(fit, new, type = "lpmatrix"), penalties))
}
writeLines(head(out, -1), "reference.txt")
