data { int N; matrix[N, 300] X; array[N] int y; }
parameters { real alpha; vector[300] beta; }
model { alpha ~ normal(0, 2); beta ~ normal(0, 0.2); y ~ bernoulli_logit_glm(X, alpha, beta); }
