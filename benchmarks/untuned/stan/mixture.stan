data { int N; vector[N] y; }
parameters { simplex[3] w; real first; vector<lower=0>[2] gap; vector<lower=0>[3] s; }
model {
  vector[3] means = cumulative_sum(append_row(first, gap)), heights = log(w) - log(s);
  w ~ dirichlet([2, 2, 2]); first ~ normal(-4, 5); gap ~ gamma(2, 0.5); s ~ lognormal(0, 0.5);
  for (n in 1:N) target += log_sum_exp(heights - 0.5 * square((y[n] - means) ./ s));
}
