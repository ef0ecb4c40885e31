/** The command behind the cell toolbar's button, which offloads cells or brings them home. */

import { Notification } from '@jupyterlab/apputils';
import { Cell } from '@jupyterlab/cells';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { homeIcon } from '@jupyterlab/ui-components';

import { pickCluster } from '../components/cluster-menu';
import { offloadIcon } from '../components/icons';
import { markBackgroundCells } from '../editor/background';
import { codeCells, ensureLoader, markCells, moveCell, PlacedCell } from '../editor/cells';
import { focusCell, selectedIn } from '../editor/cells';
import { describeLack, lacksPackage } from '../editor/probe';
import { isReadable } from '../model/rules';
import { addCellOptionCommands } from './cell-options';
import { CommandIDs } from './ids';
import { Parts, textArgument } from './register';

/** Cells that can never be offloaded have no say. */
function areAway(cells: PlacedCell[]): boolean {
  const movable = cells.filter(({ place }) => place.away !== null || !place.isRooted);
  return movable.length > 0 && movable.every(({ place }) => place.away !== null);
}

function toOffload(panel: NotebookPanel, given: string | null): PlacedCell[] {
  return selectedIn(panel).filter(
    ({ place }) => !place.isRooted && (place.away === null || (given && place.away !== given)),
  );
}

function bringHome(panel: NotebookPanel): boolean {
  const away = selectedIn(panel).filter(({ place }) => place.away !== null);
  away.forEach(each => moveCell(each, null));
  return away.length > 0;
}

export function addCellCommands(parts: Parts, notebooks: INotebookTracker): void {
  const { app, dashboards, model, panel: sidebar, trans } = parts;
  const { commands } = app;
  const tell = (text: string): false => (Notification.warning(text, { autoClose: 12_000 }), false);

  /** A name: of the only cluster, of one that is picked, or of one that is made now. */
  const chooseCluster = async (panel: NotebookPanel): Promise<string | null> => {
    await model.refresh();
    if (model.listError) {
      tell(model.listError);
      return null;
    }
    const [first, ...others] = (model.clusters ?? []).filter(isReadable);
    if (!first) {
      await commands.execute(CommandIDs.create, { wantsGpu: true });
      const made = await sidebar.form?.outcome;
      return made?.name ?? null;
    }
    if (!others.length) {
      return first.name;
    }
    const used = codeCells(panel.content).flatMap(({ place }) => place.away || []);
    return pickCluster(
      [first, ...others],
      panel.content,
      used.pop() ?? dashboards.cluster?.name,
      trans,
    );
  };

  /**
   * The cells that are on their way, by notebook. The button stays in sight while the kernel starts
   * or the form is open, and a second click must not undo the first.
   */
  const underWay = new Map<NotebookPanel, Set<Cell>>();

  const offload = async (panel: NotebookPanel, given: string | null): Promise<boolean> => {
    const wanted = toOffload(panel, given);
    const waiting = new Set(wanted.map(({ cell }) => cell));
    underWay.set(panel, waiting);
    if (!wanted.length) {
      return (
        given === null &&
        tell(
          trans.__(
            'A cell that steers the kernel, as with %load_ext or %pip, stays in the notebook.',
          ),
        )
      );
    }
    if (await lacksPackage(panel.sessionContext)) {
      return tell(describeLack(panel.sessionContext, trans));
    }
    const needsName = wanted.some(({ place }) => place.byDefault === null);
    const name = given ?? (needsName ? await chooseCluster(panel) : '');
    if (name === null || panel.isDisposed) {
      return false;
    }
    // The notebook may have been edited meanwhile.
    const cells = codeCells(panel.content).filter(({ cell }) => waiting.has(cell));
    cells.forEach(each => moveCell(each, given ?? each.place.byDefault ?? name));
    if (cells[0]) {
      ensureLoader(panel, cells[0].cell);
    }
    return cells.length > 0;
  };

  const goesHome = (name: unknown): boolean =>
    !name && areAway(selectedIn(notebooks.currentWidget));

  commands.addCommand(CommandIDs.offloadCell, {
    label: ({ isPalette, name }) => {
      if (isPalette) {
        return trans.__('Offload Cells to a Dask Cluster, or Bring Them Home');
      }
      const count = Math.max(1, selectedIn(notebooks.currentWidget).length);
      return goesHome(name)
        ? trans._n('Bring Cell Home', 'Bring Cells Home', count)
        : trans._n('Offload Cell', 'Offload Cells', count);
    },
    caption: ({ isPalette, name }) => {
      const shown = goesHome(name)
        ? trans.__('Run this cell in the notebook again')
        : trans.__('Offload this cell to a cluster');
      return isPalette ? '' : shown;
    },
    icon: ({ isPalette, name }) =>
      isPalette ? undefined : goesHome(name) ? homeIcon : offloadIcon,
    isEnabled: () => selectedIn(notebooks.currentWidget).length > 0,
    isVisible: ({ isPalette }) => !!isPalette || selectedIn(notebooks.currentWidget).length > 0,
    execute: async args => {
      const [panel, name] = [notebooks.currentWidget, textArgument(args, 'name')];
      if (!panel) {
        return false;
      }
      if (underWay.has(panel)) {
        toOffload(panel, name).forEach(({ cell }) => underWay.get(panel)?.add(cell));
        if (sidebar.form) {
          app.shell.activateById(sidebar.id);
        }
        return false;
      }
      try {
        // Awaited either way, since a toolbar's button takes the focus once its command returns.
        const hasMoved = await (goesHome(name) ? bringHome(panel) : offload(panel, name));
        if (hasMoved) {
          focusCell(panel.content);
        }
        return hasMoved;
      } finally {
        underWay.delete(panel);
        redraw();
      }
    },
  });

  addCellOptionCommands(parts, notebooks);

  const redraw = (): void => {
    commands.notifyCommandChanged(CommandIDs.offloadCell);
    commands.notifyCommandChanged(CommandIDs.cellOptions);
  };
  const describe = (away: string): string =>
    away ? trans.__('Runs on the cluster %1', away) : trans.__('Runs on a cluster');
  const follow = (panel: NotebookPanel): void => markCells(panel, describe, redraw);
  notebooks.forEach(follow);
  notebooks.widgetAdded.connect((_, panel) => follow(panel));
  notebooks.activeCellChanged.connect(redraw);
  notebooks.selectionChanged.connect(redraw);
  markBackgroundCells(model, notebooks);
}
