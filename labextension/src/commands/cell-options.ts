/** The menu beside the chip, which says how an offloaded cell runs. It edits the cell's first line. */

import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { caretDownEmptyThinIcon } from '@jupyterlab/ui-components';
import { CommandRegistry } from '@lumino/commands';

import { openCellMenu } from '../components/cluster-menu';
import { sentFrom } from '../editor/background';
import { editCell, PlacedCell, selectedIn } from '../editor/cells';
import { Flags } from '../editor/flags';
import { changeFlags, flagsOf } from '../editor/magics';
import { MAIN, poolsOf } from '../model/pools';
import { Width, widthsOf } from '../model/widths';
import { CommandIDs } from './ids';
import { Parts } from './register';

const flagsOfCell = ({ cell, place }: PlacedCell): Flags =>
  flagsOf(cell.model.sharedModel.getSource(), place);

/** A setup cell takes none of these flags. */
const offloadedIn = (panel: NotebookPanel | null): PlacedCell[] =>
  selectedIn(panel).filter(each => each.place.away !== null && !flagsOfCell(each)['--setup']);

export function addCellOptionCommands(parts: Parts, notebooks: INotebookTracker): void {
  const { app, model, trans } = parts;
  const offloaded = (): PlacedCell[] => offloadedIn(notebooks.currentWidget);
  const have = (flags: Flags): boolean =>
    offloaded().every(each =>
      Object.entries(flags).every(([flag, value]) => flagsOfCell(each)[flag] === value),
    );
  const change = (flags: Flags): void => {
    for (const { cell, place } of offloaded()) {
      editCell(cell, changeFlags(cell.model.sharedModel.getSource(), place, flags));
    }
  };
  const isEnabled = (): boolean => offloaded().length > 0;
  const isInBackground = (): boolean => isEnabled() && have({ '--background': true });
  const toggle = (): void => change({ '--background': isInBackground() ? undefined : true });

  /** By the job of the first cell. Where that names no cluster, only the kernel knows of several. */
  const widths = (): Width[] => {
    const [first] = offloaded();
    const [only, ...others] = model.clusters ?? [];
    const cluster = first?.place.away ? model.find(first.place.away) : others[0] ? undefined : only;
    const flags = first ? flagsOfCell(first) : {};
    const pools = new Map(cluster?.resolved ? poolsOf(cluster.resolved) : []);
    const job = pools.get(String(flags['--pool'] ?? MAIN));
    return job ? widthsOf(job, flags, trans) : [];
  };

  app.commands.addCommand(CommandIDs.backgroundCell, {
    label: trans.__('Offloaded Cells Run in the Background'),
    isEnabled,
    isToggled: isInBackground,
    execute: toggle,
  });

  const openMenu = (panel: NotebookPanel): void => {
    const commands = new CommandRegistry();
    const item = (label: string, execute: () => unknown, isToggled = false): string => {
      commands.addCommand(label, { label, execute, isToggled: () => isToggled });
      return label;
    };
    const widthItem = (label: string, given: Flags = {}): string => {
      const flags = { '--gpus': undefined, '--ranks': undefined, ...given };
      return item(label, () => change(flags), have(flags));
    };
    const itemsOf = (wanted: Width['flag']): string[] =>
      widths().flatMap(({ flag, value, label }) =>
        flag === wanted ? widthItem(label, { [flag]: value }) : [],
      );
    const [name, sent] = offloaded().flatMap(({ cell }) => sentFrom(model, panel, cell))[0] ?? [];
    const cancel = (): unknown =>
      app.commands.execute(CommandIDs.cancelCells, { name, queue: sent?.queue });
    const groups = [
      [item(trans.__('In the Background'), toggle, isInBackground())],
      widths().length ? [widthItem(trans.__("One Worker's Share")), ...itemsOf('--gpus')] : [],
      itemsOf('--ranks'),
      sent ? [item(trans.__('Cancel Background Cells…'), cancel)] : [],
    ];
    const label = trans.__('How it runs');
    openCellMenu(commands, groups, panel.content, 'dask-offload-options', label).activateNextItem();
  };

  app.commands.addCommand(CommandIDs.cellOptions, {
    label: trans.__('Choose How Offloaded Cells Run…'),
    caption: ({ isPalette }) => (isPalette ? '' : trans.__('Choose how this cell runs there')),
    icon: ({ isPalette }) => (isPalette ? undefined : caretDownEmptyThinIcon),
    isEnabled,
    isVisible: ({ isPalette }) => !!isPalette || isEnabled(),
    execute: async () => {
      await model.refresh();
      if (notebooks.currentWidget && isEnabled()) {
        openMenu(notebooks.currentWidget);
      }
    },
  });
}
