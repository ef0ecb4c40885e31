/** The menus of a cell's buttons, such as the one that asks which cluster it is to run on. */

import { Notebook } from '@jupyterlab/notebook';
import { TranslationBundle } from '@jupyterlab/translation';
import { CommandRegistry } from '@lumino/commands';
import { PromiseDelegate } from '@lumino/coreutils';
import { Menu } from '@lumino/widgets';

import { Cluster } from '../api/types';
import { MenuGroups } from '../commands/ids';
import { focusCell } from '../editor/cells';
import { describeJobSize, describeState } from '../model/describe';
import { joinFacts } from '../model/format';
import { createMenu } from './buttons';
import { offloadIcon } from './icons';

/** It opens under that item of the active cell's toolbar, or else at the cell's text. */
export function openCellMenu(
  commands: CommandRegistry,
  groups: MenuGroups,
  notebook: Notebook,
  item: string,
  label: string,
): Menu {
  const menu = createMenu(commands, groups);
  const { activeCell: cell, node } = notebook;
  menu.contentNode.setAttribute('aria-label', label);
  menu.aboutToClose.connect(() => focusCell(notebook));
  const below = cell?.node.querySelector(`[data-jp-item-name="${item}"]`)?.getBoundingClientRect();
  const { left, top } = (cell?.inputArea?.editorWidget.node ?? node).getBoundingClientRect();
  menu.open(below?.width ? below.left : left, below?.width ? below.bottom : top);
  return menu;
}

/** Null where it is closed unanswered. */
export function pickCluster(
  clusters: Cluster[],
  notebook: Notebook,
  proposed: string | undefined,
  trans: TranslationBundle,
): Promise<string | null> {
  const choice = new PromiseDelegate<string | null>();
  const commands = new CommandRegistry();
  for (const { name, resolved, state } of clusters) {
    const size = resolved && describeJobSize([resolved], trans)[0];
    const label = joinFacts(name, size, describeState(state, trans));
    commands.addCommand(name, { label, icon: offloadIcon, execute: () => choice.resolve(name) });
  }
  const names = clusters.map(({ name }) => name);
  const menu = openCellMenu(commands, [names], notebook, 'dask-offload', trans.__('Offload to'));
  menu.disposed.connect(() => choice.resolve(null));
  const first = names.find(name => name === proposed) ?? names[0];
  menu.activeItem = menu.items.find(({ command }) => command === first) ?? null;
  return choice.promise;
}
