"""DEAP, whose classes are made by a call and put into its own module."""

# %%
import random

from deap import algorithms, base, creator, tools

creator.create("FitnessMax", base.Fitness, weights=(1.0,))
creator.create("Individual", list, fitness=creator.FitnessMax)
toolbox = base.Toolbox()
random.seed(0)
toolbox.register("bit", random.randint, 0, 1)
toolbox.register("individual", tools.initRepeat, creator.Individual, toolbox.bit, 12)
toolbox.register("evaluate", lambda one: (sum(one),))
toolbox.register("mate", tools.cxTwoPoint)
toolbox.register("mutate", tools.mutFlipBit, indpb=0.1)
toolbox.register("select", tools.selTournament, tournsize=3)
people, best = [toolbox.individual() for _ in range(10)], tools.HallOfFame(1)
# %% offload
algorithms.eaSimple(people, toolbox, 0.5, 0.2, 3, halloffame=best, verbose=False)
extra = creator.Individual([1])
# %%
print(">", best[0], best[0].fitness.values, [sum(p) for p in people])
print(">", type(extra) is type(best[0]) is creator.Individual)
# %% release
# %% offload
algorithms.eaSimple(people, toolbox, 0.5, 0.2, 3, halloffame=best, verbose=False)
print(">", isinstance(people[0], creator.Individual))
# %%
print(">", best[0], [sum(p) for p in people], isinstance(people[0], creator.Individual))
