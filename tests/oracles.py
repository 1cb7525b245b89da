"""Slow reference implementations on sets and dicts, and random models for them. Nothing here imports streamer."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pyagrum as gum


def format_masses(masses):
    return {"|".join(sorted(focal)): mass for focal, mass in masses.items()}


def generate_masses(rng, states, count=3):
    sets = [
        frozenset(rng.choice(states, rng.integers(1, len(states) + 1), replace=False).tolist()) for _ in range(count)
    ]
    masses = defaultdict(float)
    for focal, mass in zip(sets, rng.dirichlet(np.ones(count)).tolist(), strict=True):
        masses[focal] += mass
    return dict(masses)


def combine_masses(first, second, operation):
    joint = defaultdict(float)
    for (a, p), (b, q) in itertools.product(first.items(), second.items()):
        joint[operation(a, b)] += p * q
    return dict(joint)


def summarize_masses(masses, states):
    """Return probability, belief, plausibility, ignorance and conflict. `masses` may include the empty set."""
    total = sum(mass for focal, mass in masses.items() if focal)
    normalized = {focal: mass / total for focal, mass in masses.items() if focal}
    return {
        "probability": [sum(mass / len(focal) for focal, mass in normalized.items() if s in focal) for s in states],
        "belief": [normalized.get(frozenset([s]), 0) for s in states],
        "plausibility": [sum(mass for focal, mass in normalized.items() if s in focal) for s in states],
        "ignorance": normalized.get(frozenset(states), 0),
        "conflict": 1 - total,
    }


class EvidenceNetwork:
    """A random network. Unless it is a `tree`, nodes share ancestors."""

    def __init__(self, seed, roots=3, nodes=3, max_states=3, tree=False):
        rng = np.random.default_rng(seed)
        self.states, self.roots, self.tables = {}, {}, {}
        for k in range(roots + nodes):
            name, free = f"n{k}", list(self.states)
            states = [f"s{s}" for s in range(rng.integers(2, max_states + 1))]
            if k < roots:
                self.states[name], self.roots[name] = states, generate_masses(rng, states)
                continue
            if tree:
                free = [other for other in free if not any(other in t[0] for ts in self.tables.values() for t in ts)]
            self.tables[name] = []
            for _ in range(rng.integers(1, 3)):
                if not free:
                    break
                parents = rng.choice(free, min(len(free), rng.integers(1, 3)), replace=False).tolist()
                free = [other for other in free if not (tree and other in parents)]
                cases = list(itertools.product(*(self.states[parent] for parent in parents)))
                rows = {case: generate_masses(rng, states, 2) for case in cases if rng.random() < 0.9}
                self.tables[name].append((parents, rows, float(rng.choice([1, 0.8]))))
            self.states[name] = states

    def create_document(self):
        def format_table(parents, rows, reliability):
            written = {", ".join(case): format_masses(row) for case, row in rows.items()}
            return {"parents": parents, "rows": written, "reliability": reliability}

        return {
            "format": 1,
            "name": "random",
            "outputs": list(self.tables)[-1:],
            "inputs": {name: {"states": self.states[name]} for name in self.roots},
            "evidence": {
                name: {"states": self.states[name], "tables": [format_table(*table_spec) for table_spec in tables]}
                for name, tables in self.tables.items()
            },
        }

    def create_evidence(self):
        return {name: {"mass": format_masses(masses)} for name, masses in self.roots.items()}

    def list_parents(self, name):
        return sorted({parent for table in self.tables.get(name, ()) for parent in table[0]})

    def list_ancestors(self, name):
        ancestors = {name}.union(*(self.list_ancestors(parent) for parent in self.list_parents(name)))
        return [node for node in self.states if node in ancestors]

    def compute_conditional_masses(self, name, sets):
        """Return the node's masses given a set per parent, by the disjunctive rule and then the conjunctive rule."""
        if name in self.roots:
            return self.roots[name]
        frame = frozenset(self.states[name])
        joint = {frame: 1.0}
        for parents, rows, reliability in self.tables[name]:
            union = {frozenset(): 1.0}
            for case in itertools.product(*(sets[parent] for parent in parents)):
                union = combine_masses(union, rows.get(case, {frame: 1.0}), frozenset.union)
            union = combine_masses(union, {frozenset(): reliability, frame: 1 - reliability}, frozenset.union)
            joint = combine_masses(joint, union, frozenset.intersection)
        return joint

    def infer_by_enumeration(self, name):
        worlds = [({}, 1.0)]
        for node in self.list_ancestors(name):
            worlds = [
                ({**sets, node: focal}, weight * mass)
                for sets, weight in worlds
                for focal, mass in self.compute_conditional_masses(node, sets).items()
                if focal and mass
            ]
        masses = defaultdict(float)
        for sets, weight in worlds:
            masses[sets[name]] += weight
        return summarize_masses(masses, self.states[name])

    def infer_with_pyagrum(self, name):
        """Infer with each node as a pyAgrum variable over its subsets, conditioned on none being empty."""
        network, subsets = gum.BayesNet(), {}
        for node in self.list_ancestors(name):
            states, parents = self.states[node], self.list_parents(node)
            subsets[node] = [frozenset(c) for k in range(len(states) + 1) for c in itertools.combinations(states, k)]
            network.add(gum.RangeVariable(node, "", 0, len(subsets[node]) - 1))
            for parent in parents:
                network.addArc(parent, node)
            for case in itertools.product(*(range(len(subsets[parent])) for parent in parents)):
                masses = self.compute_conditional_masses(
                    node, {p: subsets[p][k] for p, k in zip(parents, case, strict=True)}
                )
                network.cpt(node)[dict(zip(parents, case, strict=True))] = [masses.get(s, 0) for s in subsets[node]]
        engine = gum.LazyPropagation(network)
        engine.setEvidence({node: [float(bool(focal)) for focal in sets] for node, sets in subsets.items()})
        return summarize_masses(
            dict(zip(subsets[name], engine.posterior(name).tolist(), strict=True)), self.states[name]
        )

    def infer_on_product_space(self, findings):
        """Infer every node given `findings`, by Dempster's rule on the product space, with independent table rows."""
        names = list(self.states)
        worlds = list(itertools.product(*self.states.values()))

        def compute_world_mask(test):
            return sum(1 << k for k, world in enumerate(worlds) if test(dict(zip(names, world, strict=True))))

        everything = compute_world_mask(lambda _: True)
        pieces = [
            {compute_world_mask(lambda w, n=n, f=f: w[n] in f): m for f, m in masses.items()}
            for n, masses in self.roots.items()
        ]
        pieces += [{compute_world_mask(lambda w, n=name, s=state: w[n] == s): 1.0} for name, state in findings.items()]
        for name, tables in self.tables.items():
            for parents, rows, reliability in tables:
                table = {everything: 1.0}
                for case, row in rows.items():
                    other = compute_world_mask(lambda w, c=case, ps=parents: tuple(w[p] for p in ps) != c)
                    ballooned = {
                        other | compute_world_mask(lambda w, n=name, f=f: w[n] in f): mass for f, mass in row.items()
                    }
                    table = combine_masses(table, ballooned, int.__and__)
                pieces.append(combine_masses(table, {0: reliability, everything: 1 - reliability}, int.__or__))
        joint = {everything: 1.0}
        for piece in pieces:
            joint = combine_masses(joint, piece, int.__and__)
        results = {}
        for name, states in self.states.items():
            masks = {state: compute_world_mask(lambda w, n=name, s=state: w[n] == s) for state in states}
            masses = defaultdict(float)
            for focal, mass in joint.items():
                masses[frozenset(state for state, mask in masks.items() if focal & mask)] += mass
            results[name] = summarize_masses(masses, states) if masses[frozenset()] < 1 - 1e-9 else None
        return results


def generate_bayesian_network(seed, nodes=10, max_parents=3, max_states=4):
    """Return a model document and the same network in pyAgrum. It has undirected cycles, and some CPT cells are 0."""
    rng = np.random.default_rng(seed)
    network, section = gum.BayesNet(), {}
    for k in range(nodes):
        name, states = f"n{k}", [f"s{s}" for s in range(rng.integers(2, max_states + 1))]
        near = list(section)[-12:]
        parents = rng.choice(near, min(k, rng.integers(0, max_parents + 1)), replace=False).tolist() if k else []
        cases = list(itertools.product(*(section[parent]["states"] for parent in parents)))
        rows = rng.dirichlet(np.ones(len(states)), len(cases))
        rows[(rows < 0.03) & bool(parents)] = 0
        rows = (rows / rows.sum(axis=1, keepdims=True)).tolist()
        section[name] = {"states": states, **({"parents": parents, "rows": rows} if parents else {"prior": rows[0]})}
        network.add(gum.LabelizedVariable(name, "", states))
        for parent in parents:
            network.addArc(parent, name)
        for case, row in zip(cases, rows, strict=True):
            network.cpt(name)[dict(zip(parents, case, strict=True))] = row
    return {"format": 1, "name": "random", "outputs": [name], "bayesian": section}, network


def compute_expected_membership(x, ex, en, he):
    """Integrate Eq 18 numerically over En'."""
    deviates = np.linspace(-8, 8, 16001)
    widths = en + he * deviates
    density = np.exp(-(deviates**2) / 2) / math.sqrt(2 * math.pi)
    return float((np.exp(-((x - ex) ** 2) / (2 * widths**2 + 1e-300)) * density).sum() * (deviates[1] - deviates[0]))
