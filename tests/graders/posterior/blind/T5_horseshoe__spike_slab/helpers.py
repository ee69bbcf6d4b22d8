import numpy as np
from scipy.special import betaln, expit, ndtr, ndtri

SLAB = 0.3  # SD of a non-zero coefficient; the inclusion rate is Beta(1.5, 3.5)


def run_chain(X, y, seed, draws=1000, burn=300, thin=3):
    rng = np.random.default_rng(seed)
    _n, p = X.shape
    XX = X.T @ X + np.eye(p) / SLAB**2
    on, beta, cut = rng.random(p) < 0.5, np.zeros(p), np.array([-0.6, 0.8]) + rng.normal(0, 0.2, 2)

    def bounds(c, eta):
        edges = np.r_[-np.inf, c, np.inf]
        return ndtr(edges[y] - eta), ndtr(edges[y + 1] - eta)

    def cut_logp(c, eta):
        if c[0] >= c[1]:
            return -np.inf
        lo, hi = bounds(c, eta)
        return np.log(hi - lo).sum() - c @ c / 18

    def evidence(g, Xz):
        k = g.sum()
        A = XX[np.ix_(g, g)]
        return (
            0.5 * Xz[g] @ np.linalg.solve(A, Xz[g])
            - 0.5 * np.linalg.slogdet(A)[1]
            - k * np.log(SLAB)
            + betaln(1.5 + k, 3.5 + p - k)
        )

    betas, cuts = [], []
    for it in range(burn + draws * thin):
        eta = X @ beta
        for _ in range(2):
            new = cut + rng.normal(0, 0.08, 2)
            if np.log(rng.random()) < cut_logp(new, eta) - cut_logp(cut, eta):
                cut = new
        Xz = X.T @ (eta + ndtri(rng.uniform(*bounds(cut, eta))))
        now = evidence(on, Xz)
        for j in range(p):
            other = on.copy()
            other[j] = not on[j]
            then = evidence(other, Xz)
            if rng.random() < expit(then - now):
                on, now = other, then
        V = np.linalg.inv(XX[np.ix_(on, on)])
        beta = np.zeros(p)
        beta[on] = V @ Xz[on] + np.linalg.cholesky(V) @ rng.normal(size=on.sum())
        if it >= burn and it % thin == 0:
            betas.append(beta)
            cuts.append(cut)
    return np.array(betas), np.array(cuts)
