/** The menu that asks which cluster a cell is to run on. */

import { Notebook } from '@jupyterlab/notebook';
import { TranslationBundle } from '@jupyterlab/translation';
import { CommandRegistry } from '@lumino/commands';
import { PromiseDelegate } from '@lumino/coreutils';

import { Cluster } from '../api/types';
import { describeJobSize, describeState } from '../model/describe';
import { joinFacts } from '../model/format';
import { createMenu } from './buttons';
import { offloadIcon } from './icons';

/** It opens under the active cell's button, or else at its text. Null where it is closed unanswered. */
export function pickCluster(
  clusters: Cluster[],
  { activeCell: cell, node }: Notebook,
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
  const menu = createMenu(commands, [names]);
  const focused = document.activeElement as HTMLElement | null;
  menu.contentNode.setAttribute('aria-label', trans.__('Offload to'));
  menu.aboutToClose.connect(() => focused?.focus({ preventScroll: true }));
  menu.disposed.connect(() => choice.resolve(null));

  const button = cell?.node.querySelector('[data-jp-item-name="dask-offload"]');
  const below = button?.getBoundingClientRect();
  const { left, top } = (cell?.inputArea?.editorWidget.node ?? node).getBoundingClientRect();
  menu.open(below?.width ? below.left : left, below?.width ? below.bottom : top);
  const first = names.find(name => name === proposed) ?? names[0];
  menu.activeItem = menu.items.find(({ command }) => command === first) ?? null;
  return choice.promise;
}
