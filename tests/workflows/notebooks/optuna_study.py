"""Optuna, with one study in memory and one in SQLite, and a plot by Plotly."""

# %%
import optuna
import plotly.io as pio


def objective(trial):
    x = trial.suggest_float("x", -5, 5)
    for step in range(3):
        trial.report((x - 2) ** 2 + 1 / (step + 1), step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return (x - 2) ** 2


pio.templates["ours"] = {"layout": {"font": {"size": 21}}}
pio.templates.default = "plotly_dark+ours"
sampler = optuna.samplers.TPESampler(n_startup_trials=3, seed=0)
study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.MedianPruner(2))
stored = optuna.create_study(
    storage="sqlite:///trials.db", sampler=optuna.samplers.TPESampler(seed=1)
)

# %% offload
study.optimize(objective, n_trials=6)
stored.optimize(objective, n_trials=2)
figure = optuna.visualization.plot_optimization_history(study)
points = figure.data[0]

# %%
print(">", study.best_params, [trial.state.name for trial in study.trials], stored.best_params)
points.name = "trials"
layout = figure.layout.template.layout
print(">", figure.data[0].name, layout.font.size, layout.paper_bgcolor, study.sampler is sampler)
study.enqueue_trial({"x": 2.5})

# %% release
# %% offload
study.optimize(objective, n_trials=4)
stored.optimize(objective, n_trials=2)

# %%
print(">", [round(trial.params["x"], 6) for trial in study.trials + stored.trials])
