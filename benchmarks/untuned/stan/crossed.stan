data { int N; array[N] int person, item, y; vector[N] x; }
transformed data { matrix[N, 1] X = to_matrix(x); }
parameters { real alpha, beta; real<lower=0> s, t; vector[max(person)] a; vector[max(item)] c; }
model {
  alpha ~ normal(0, 2); beta ~ normal(0, 2); s ~ std_normal(); t ~ std_normal();
  a ~ normal(0, s); c ~ normal(0, t);
  y ~ bernoulli_logit_glm(X, alpha + a[person] + c[item], [beta]');
}
