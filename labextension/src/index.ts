import { ILayoutRestorer, JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { IConsoleTracker } from '@jupyterlab/console';
import { INotebookTracker } from '@jupyterlab/notebook';
import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { IStateDB } from '@jupyterlab/statedb';
import { ITranslator, nullTranslator } from '@jupyterlab/translation';

import { Api } from './api/client';
import { addFormCommands } from './commands/form';
import { PALETTE } from './commands/ids';
import { addLifecycleCommands } from './commands/lifecycle';
import { addUseCommands } from './commands/use';
import { ClusterPanel } from './components/panel';
import { Inserter } from './editor/inserter';
import { ClusterModel } from './model/clusters';
import { Notifier } from './notifications';

const PLUGIN_ID = 'dask-offload:plugin';

function activate(
  app: JupyterFrontEnd,
  translator: ITranslator | null,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null,
  registry: ISettingRegistry | null,
  state: IStateDB | null,
  notebooks: INotebookTracker | null,
  consoles: IConsoleTracker | null,
): void {
  const { commands } = app;
  const trans = (translator ?? nullTranslator).load('dask_offload');
  const model = new ClusterModel(new Api(app.serviceManager.serverSettings, trans));
  const panel = new ClusterPanel({ commands, model, trans });
  const parts = { app, trans, model, panel, inserter: new Inserter(app, notebooks, consoles) };

  addLifecycleCommands(parts);
  addUseCommands(parts);
  addFormCommands(parts, state);
  for (const command of PALETTE) {
    palette?.addItem({ command, category: trans.__('Dask Clusters'), args: { isPalette: true } });
  }

  const notifier = new Notifier(commands, trans);
  model.news.connect((_, news) => notifier.tell(news));

  app.shell.add(panel, 'left', { rank: 250, type: 'Dask Clusters' });
  restorer?.add(panel, panel.id);

  const apply = ({ composite }: ISettingRegistry.ISettings): void => {
    model.setRefreshSeconds(composite.refreshSeconds as number);
    notifier.longWaitSeconds = composite.longWaitSeconds as number;
  };
  registry
    ?.load(PLUGIN_ID)
    .then(settings => {
      apply(settings);
      settings.changed.connect(apply);
    })
    .catch((error: unknown) => console.error(`${PLUGIN_ID} runs on default settings.`, error));
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: PLUGIN_ID,
  description: 'A sidebar that runs Dask clusters on this machine or on Slurm.',
  autoStart: true,
  optional: [
    ITranslator,
    ICommandPalette,
    ILayoutRestorer,
    ISettingRegistry,
    IStateDB,
    INotebookTracker,
    IConsoleTracker,
  ],
  activate,
};

export default plugin;
