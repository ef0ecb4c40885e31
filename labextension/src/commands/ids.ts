/** The ids of the commands, and the menus that list them. */

/** A command about one cluster takes its `name`, and asks for it where it is missing. */
export const CommandIDs = {
  showPanel: 'dask-offload:show-panel',
  refresh: 'dask-offload:refresh',
  create: 'dask-offload:create',
  edit: 'dask-offload:edit',
  duplicate: 'dask-offload:duplicate',
  start: 'dask-offload:start',
  stop: 'dask-offload:stop',
  scale: 'dask-offload:scale',
  delete: 'dask-offload:delete',
  release: 'dask-offload:release',
  openNotebook: 'dask-offload:open-notebook',
  interruptKernel: 'dask-offload:interrupt-kernel',
  restartKernel: 'dask-offload:restart-kernel',
  offloadCell: 'dask-offload:offload-cell',
  cellOptions: 'dask-offload:cell-options',
  backgroundCell: 'dask-offload:background-cell',
  cancelCells: 'dask-offload:cancel-cells',
  offloadChoice: 'dask-offload:offload-choice',
  insertCode: 'dask-offload:insert-code',
  insertCell: 'dask-offload:insert-offload-cell',
  insertFunction: 'dask-offload:insert-offload-function',
  reload: 'dask-offload:reload-modules',
  select: 'dask-offload:select',
  openPlot: 'dask-offload:open-plot',
  openLayout: 'dask-offload:open-layout',
  saveLayout: 'dask-offload:save-layout',
  openInBrowser: 'dask-offload:open-in-browser',
  watchAddress: 'dask-offload:watch-address',
  connectKernels: 'dask-offload:connect-kernels',
  hideClusters: 'dask-offload:hide-clusters',
  runFile: 'dask-offload:run-file',
  stopRun: 'dask-offload:stop-run',
  stopRuns: 'dask-offload:stop-runs',
  deleteRuns: 'dask-offload:delete-runs',
  runAgain: 'dask-offload:run-again',
  compareRuns: 'dask-offload:compare-runs',
  restoreComparison: 'dask-offload:restore-comparison',
  showLog: 'dask-offload:show-log',
  copyJobqueue: 'dask-offload:copy-jobqueue',
  formSubmit: 'dask-offload:form-submit',
  formCancel: 'dask-offload:form-cancel',
  formReset: 'dask-offload:form-reset',
  formAddPool: 'dask-offload:form-add-pool',
  formCopyJobqueue: 'dask-offload:form-copy-jobqueue',
  formPasteJobqueue: 'dask-offload:form-paste-jobqueue',
  saveProfile: 'dask-offload:save-profile',
  deleteProfile: 'dask-offload:delete-profile',
} as const;

/** The commands of a menu, in groups that a line divides. */
export type MenuGroups = readonly (readonly string[])[];

/** All that can be done with a cluster, so that no card has to be unfolded for it. */
export const CARD_MENU: MenuGroups = [
  [CommandIDs.start, CommandIDs.scale, CommandIDs.release, CommandIDs.stop],
  [CommandIDs.insertCode, CommandIDs.insertCell, CommandIDs.insertFunction, CommandIDs.reload],
  [CommandIDs.select, CommandIDs.openLayout, CommandIDs.openPlot, CommandIDs.openInBrowser],
  [CommandIDs.compareRuns, CommandIDs.showLog],
  [CommandIDs.edit, CommandIDs.duplicate, CommandIDs.copyJobqueue],
  [CommandIDs.delete],
];

export const PANEL_MENU: MenuGroups = [
  [CommandIDs.watchAddress, CommandIDs.saveLayout],
  [CommandIDs.connectKernels, CommandIDs.hideClusters],
];

export const FORM_MENU: MenuGroups = [
  [CommandIDs.formPasteJobqueue, CommandIDs.formCopyJobqueue],
  [CommandIDs.saveProfile, CommandIDs.deleteProfile],
  [CommandIDs.formAddPool, CommandIDs.formReset],
];

/** The form's own commands stay out: they mean nothing while it is closed. */
export const PALETTE: readonly string[] = [
  CommandIDs.showPanel,
  CommandIDs.refresh,
  CommandIDs.create,
  CommandIDs.offloadCell,
  CommandIDs.cellOptions,
  CommandIDs.backgroundCell,
  CommandIDs.cancelCells,
  CommandIDs.interruptKernel,
  CommandIDs.restartKernel,
  ...CARD_MENU.flat(),
  ...PANEL_MENU.flat(),
];
