/**
 * The JupyterLab plugins, which wire the models, views and commands together.
 * All of it runs in the browser.
 */

import {
  ILabShell,
  ILayoutRestorer,
  JupyterFrontEnd,
  JupyterFrontEndPlugin,
} from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { IConsoleTracker } from '@jupyterlab/console';
import { IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { INotebookTracker } from '@jupyterlab/notebook';
import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { IStateDB } from '@jupyterlab/statedb';
import { IStatusBar } from '@jupyterlab/statusbar';
import { ITranslator, nullTranslator } from '@jupyterlab/translation';

import { Api } from './api/client';
import { DashboardApi } from './api/dashboard';
import { addCellCommands } from './commands/cells';
import { addChoiceCommand } from './commands/choices';
import { addCompareCommands } from './commands/compare';
import { addDashboardCommands } from './commands/dashboard';
import { addFormCommands } from './commands/form';
import { PALETTE } from './commands/ids';
import { addKernelCommands } from './commands/kernels';
import { addLifecycleCommands } from './commands/lifecycle';
import { addRunCommands } from './commands/runs';
import { addUseCommands } from './commands/use';
import { ClusterPanel } from './components/panel';
import { JobsStatus } from './components/status';
import { DashboardModel, Selection } from './dashboard/model';
import { connectKernels } from './editor/autoconnect';
import { enableDragging } from './editor/drag';
import { Inserter } from './editor/inserter';
import { ClusterModel } from './model/clusters';
import { Losses } from './model/losses';
import { notebookOf } from './model/notebooks';
import { Notifier, notifyOfCells } from './notifications';
import { PLUGIN_ID, Settings } from './settings';

const SELECTION = 'dask-offload:selection';

function activate(
  app: JupyterFrontEnd,
  translator: ITranslator | null,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null,
  registry: ISettingRegistry | null,
  state: IStateDB | null,
  notebooks: INotebookTracker | null,
  consoles: IConsoleTracker | null,
  browsers: IFileBrowserFactory | null,
  statusBar: IStatusBar | null,
  labShell: ILabShell | null,
): void {
  const { commands } = app;
  const trans = (translator ?? nullTranslator).load('dask_offload');
  const { serverSettings, sessions } = app.serviceManager;
  const model = new ClusterModel(new Api(serverSettings, trans));
  const dashboards = new DashboardModel(new DashboardApi(serverSettings, trans), model, trans);
  const settings = new Settings(registry, trans);
  const services = { commands, model, dashboards, trans };
  const panel = new ClusterPanel(services);
  const inserter = new Inserter(app, notebooks, consoles, trans);
  const losses = new Losses(trans, kernel => notebookOf(sessions, kernel, trans));
  const parts = { app, trans, model, dashboards, settings, panel, inserter, losses };

  addLifecycleCommands(parts);
  addKernelCommands(parts);
  addUseCommands(parts);
  addFormCommands(parts, state);
  addRunCommands(parts, browsers);
  addCompareCommands(parts, labShell && restorer);
  addDashboardCommands(parts, labShell, restorer);
  if (notebooks) {
    addCellCommands(parts, notebooks);
    addChoiceCommand(parts, notebooks);
  }
  for (const command of PALETTE) {
    palette?.addItem({ command, category: trans.__('Dask Clusters'), args: { isPalette: true } });
  }

  const notifier = new Notifier(commands, trans);
  model.news.connect((_, news) => notifier.tell(news));
  model.changed.connect(() => notifier.withdrawOutdated(name => model.find(name)));
  notifyOfCells(app, model, trans);

  app.shell.add(panel, 'left', { rank: 250, type: 'Dask Clusters' });
  restorer?.add(panel, panel.id);

  statusBar?.registerStatusItem(PLUGIN_ID, {
    item: new JobsStatus(services),
    align: 'left',
    rank: 5,
  });

  enableDragging(panel.node, model, inserter);
  void Promise.allSettled([settings.ready, state && keepSelection(dashboards, state)]).then(() =>
    connectKernels(parts, [notebooks, consoles]),
  );

  settings.changed.connect(() => {
    model.setRefreshSeconds(settings.get('refreshSeconds'));
    notifier.longWaitSeconds = settings.get('longWaitSeconds');
    panel.hideClusters(settings.get('hideClusters'));
    dashboards.setDefaultAddress(settings.get('dashboardAddress'));
  });
}

/** In the workspace, with the panes that show it. */
async function keepSelection(dashboards: DashboardModel, state: IStateDB): Promise<void> {
  const initial = dashboards.selection;
  let saved = ((await state.fetch(SELECTION)) ?? {}) as Selection;
  if (dashboards.selection === initial) {
    dashboards.select(saved);
  }
  dashboards.changed.connect(({ selection }) => {
    if (selection !== saved) {
      saved = selection;
      void state.save(SELECTION, selection);
    }
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: PLUGIN_ID,
  description: 'A sidebar that runs Dask clusters on this machine or in batch jobs.',
  autoStart: true,
  optional: [
    ITranslator,
    ICommandPalette,
    ILayoutRestorer,
    ISettingRegistry,
    IStateDB,
    INotebookTracker,
    IConsoleTracker,
    IFileBrowserFactory,
    IStatusBar,
    ILabShell,
  ],
  activate,
};

export default plugin;
