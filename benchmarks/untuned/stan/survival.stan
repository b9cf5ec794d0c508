data { int N; matrix[N, 5] X; vector[N] time, censored; }
transformed data { vector[N] log_time = log(time), seen = 1 - censored; }
parameters { real<lower=0> shape; real alpha; vector[5] beta; }
model {
  vector[N] z = shape * (log_time - alpha - X * beta);
  shape ~ gamma(2, 1); alpha ~ normal(0, 5); beta ~ normal(0, 2);
  target += sum(seen) * log(shape) + dot_product(seen, z) - sum(exp(z));
}
