/** Commands that open the form, and those that act on it. */

import { IStateDB } from '@jupyterlab/statedb';
import { addIcon, copyIcon, deleteIcon, duplicateIcon, editIcon } from '@jupyterlab/ui-components';
import { pasteIcon, saveIcon, undoIcon } from '@jupyterlab/ui-components';
import { CommandRegistry } from '@lumino/commands';

import { Problem, Spec, SpecInput } from '../api/types';
import { copyCode } from '../components/clipboard';
import { confirm } from '../components/confirm';
import { askProfileName } from '../components/form/profile-name';
import { freeName } from '../model/draft';
import { FormModel } from '../model/form';
import { MAIN } from '../model/pools';
import { flatten, followers, keptFor } from '../model/profiles';
import { propose, Remembered, toRemember, withGpu } from '../model/proposal';
import { canChange, isAtRest, isReadable } from '../model/rules';
import { CommandIDs } from './ids';
import { addClusterCommand, Parts } from './register';
import { available, systemOf } from '../model/systems';

const LAST_REQUEST = 'dask-offload:last-request';

export function addFormCommands(parts: Parts, state: IStateDB | null): void {
  addOpeningCommands(parts, state);
  addEditingCommands(parts, state);
}

function addOpeningCommands(parts: Parts, state: IStateDB | null): void {
  const { app, inserter, model, panel, trans } = parts;
  const takenNames = (): string[] => (model.clusters ?? []).map(({ name }) => name);

  const mayReplaceForm = async (): Promise<boolean> => {
    if (!panel.form?.hasChanges) {
      return true;
    }
    const loss = trans.__('What you typed there has not been saved.');
    return confirm(trans.__('Discard the open form?'), [loss], trans.__('Discard'));
  };

  const open = async (spec: () => Partial<Spec>, editing: string | null = null): Promise<void> => {
    app.shell.activateById(panel.id);
    if (await mayReplaceForm()) {
      await model.reload();
      // Without the site there is no form to draw, and the panel says why.
      if (model.site) {
        panel.openForm(new FormModel(model, trans, spec(), editing));
        if (available(model.site).length) {
          void model.loadSite(true); // What is free changes by the second.
        }
      }
    }
  };

  app.commands.addCommand(CommandIDs.create, {
    label: trans.__('New Dask Cluster'),
    icon: args => (args.isPalette ? undefined : addIcon),
    execute: async ({ wantsGpu }) => {
      const last = ((await state?.fetch(LAST_REQUEST)) ?? {}) as Remembered;
      const { openKernel } = inserter;
      await open(() => {
        const spec = propose(last, { site: model.site, openKernel, takenNames: takenNames() });
        return wantsGpu ? withGpu(spec, model.site) : spec;
      });
    },
  });

  addClusterCommand(parts, CommandIDs.edit, {
    label: trans.__('Edit…'),
    longLabel: trans.__('Edit Dask Cluster'),
    icon: editIcon,
    appliesTo: canChange,
    execute: ({ name, spec }) => open(() => model.find(name)?.spec ?? spec, name),
  });

  addClusterCommand(parts, CommandIDs.duplicate, {
    label: trans.__('Duplicate…'),
    longLabel: trans.__('Duplicate Dask Cluster'),
    icon: duplicateIcon,
    appliesTo: isReadable,
    execute: ({ name, spec }) =>
      open(() => {
        // A deleted profile is kept for the original alone.
        const kept = keptFor(model.site, name, spec.profile);
        const copy = kept ? (flatten(kept.spec, spec) as Spec) : spec;
        return { ...copy, name: freeName(name, takenNames()) };
      }),
  });
}

type FormCommand = Pick<CommandRegistry.ICommandOptions, 'label' | 'caption' | 'icon'> & {
  appliesTo?: (form: FormModel) => boolean;
  execute: (form: FormModel, args: { start?: unknown }) => unknown;
};

function addEditingCommands(parts: Parts, state: IStateDB | null): void {
  const { app, losses, model, panel, trans } = parts;
  const add = (id: string, { appliesTo = () => true, execute, ...looks }: FormCommand): void => {
    app.commands.addCommand(id, {
      ...looks,
      isEnabled: () => panel.form !== null && !panel.form.isBusy && appliesTo(panel.form),
      execute: args => panel.form && execute(panel.form, args),
    });
  };

  /** Saving a running cluster may scale it down. */
  const maySave = async ({ editing, isLive, spec }: FormModel): Promise<boolean> => {
    if (editing === null || !isLive) {
      return true;
    }
    await model.refresh();
    const cluster = model.find(editing);
    const pools = Object.entries({ [MAIN]: spec, ...(spec.pools as Record<string, SpecInput>) });
    const lost = pools.flatMap(([pool, { scaling }]) =>
      cluster ? losses.ofScaling(cluster, pool, scaling) : [],
    );
    return confirm(trans.__('Scale %1 down?', editing), lost, trans.__('Save'));
  };

  add(CommandIDs.formSubmit, {
    label: ({ start }) => {
      if (!panel.form?.editing) {
        return trans.__('Start');
      }
      return start ? trans.__('Save and Start') : trans.__('Save');
    },
    execute: async (form, { start }) => {
      const cluster = (await maySave(form)) && (await form.submit());
      if (!cluster) {
        return;
      }
      if (panel.form === form) {
        panel.closeForm(cluster.name);
      }
      if (form.editing === null) {
        await state?.save(LAST_REQUEST, toRemember(cluster.spec, model.site));
      } else if (start && isAtRest(cluster)) {
        await model.start(cluster.name);
      }
    },
  });

  app.commands.addCommand(CommandIDs.formCancel, {
    label: trans.__('Cancel'),
    isEnabled: () => panel.form !== null,
    execute: () => panel.closeForm(panel.form?.editing ?? null),
  });

  add(CommandIDs.formReset, {
    label: trans.__('Reset to Defaults'),
    icon: undoIcon,
    appliesTo: form => !form.isLive,
    execute: form => form.reset(),
  });

  add(CommandIDs.formAddPool, {
    label: trans.__('Add CPU Jobs'),
    caption: trans.__('Add jobs of another kind, for the tasks that need no GPU'),
    icon: addIcon,
    appliesTo: form => !form.isLive,
    execute: form => form.addPool(),
  });

  add(CommandIDs.formPasteJobqueue, {
    label: () => trans.__('Paste %1…', systemOf(available(model.site)[0]).clusterClass),
    icon: pasteIcon,
    appliesTo: form => !form.isLive && available(form.site).length > 0,
    execute: form => form.showImport(true),
  });

  add(CommandIDs.formCopyJobqueue, {
    label: trans.__('Copy as SLURMCluster'),
    icon: copyIcon,
    appliesTo: form => form.kind === 'slurm',
    execute: async form => {
      const code = await form.exportCode();
      if (code !== null) {
        await copyCode(code, trans);
      }
    },
  });

  /** The clusters that name a profile, as they are now, in words. Empty where none does. */
  const usersOf = async (name: string): Promise<string> => {
    await model.reload();
    return followers(model.site, model.clusters ?? [], name).join(', ');
  };

  const mayOverwrite = async (name: string): Promise<boolean> => {
    const users = await usersOf(name);
    const exists = model.site?.profiles.some(each => each.source === 'user' && each.name === name);
    const isSites = model.site?.profiles.some(each => each.source === 'site' && each.name === name);
    if (isSites || (!exists && !users)) {
      return true;
    }
    const effect = users
      ? trans.__('These clusters take its new values at their next start: %1.', users)
      : trans.__('No cluster uses it. Its present values will be lost.');
    return confirm(trans.__('Replace profile %1?', name), [effect], trans.__('Replace'));
  };

  add(CommandIDs.saveProfile, {
    label: trans.__('Save as Profile…'),
    icon: saveIcon,
    appliesTo: form => !form.isLive,
    execute: async form => {
      let name: string | null = form.profile?.source === 'user' ? form.profile.name : '';
      let problems: Problem[] = [];
      while ((name = await askProfileName(name, problems, trans)) !== null) {
        if (!name) {
          problems = [{ field: 'name', message: trans.__('Give the profile a name.') }];
        } else if (!(await mayOverwrite(name))) {
          problems = [];
        } else if (!(problems = await form.saveProfile(name)).length) {
          return;
        }
      }
    },
  });

  add(CommandIDs.deleteProfile, {
    label: trans.__('Delete Profile…'),
    icon: deleteIcon,
    appliesTo: form => !form.isLive && form.profile?.source === 'user',
    execute: async form => {
      const name = form.profile?.name ?? '';
      const users = await usersOf(name);
      const effect = users
        ? trans.__('These clusters use it, and keep its values: %1.', users)
        : trans.__('No cluster uses it.');
      if (await confirm(trans.__('Delete profile %1?', name), [effect], trans.__('Delete'))) {
        await form.deleteProfile();
      }
    },
  });
}
