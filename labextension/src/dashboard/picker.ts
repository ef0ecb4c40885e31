/** The dialog for choosing a plot. */

import { Dialog } from '@jupyterlab/apputils';
import { TranslationBundle } from '@jupyterlab/translation';
import { Widget } from '@lumino/widgets';

import { Plot, plotLabel, searchPlots } from './plots';

/** A search box over a list. The arrow keys move in the list while the box keeps the focus. */
class Picker extends Widget {
  private readonly list = document.createElement('select');

  constructor(plots: Plot[], trans: TranslationBundle) {
    super();
    const { list } = this;
    const search = document.createElement('input');
    const none = document.createElement('p');
    search.type = 'search';
    search.placeholder = trans.__('Search plots');
    search.setAttribute('aria-label', search.placeholder);
    list.size = 12;
    list.setAttribute('aria-label', trans.__('Plots'));
    none.setAttribute('role', 'status');
    this.addClass('dask-offload-picker');
    this.node.append(search, list, none);

    const fill = (): void => {
      const found = searchPlots(plots, search.value);
      list.replaceChildren(...found.map(({ id }) => new Option(plotLabel(id), id)));
      list.selectedIndex = 0;
      none.textContent = trans._n('%1 plot', '%1 plots', found.length);
    };
    search.addEventListener('input', fill);
    search.addEventListener('keydown', event => {
      if (event.key === 'ArrowDown' || event.key === 'ArrowUp') {
        event.preventDefault();
        const next = list.selectedIndex + (event.key === 'ArrowDown' ? 1 : -1);
        list.selectedIndex = Math.max(0, Math.min(list.length - 1, next));
      }
    });
    fill();
  }

  getValue(): string {
    return this.list.value;
  }
}

/** The id of a plot, or null where the user cancels. */
export async function pickPlot(plots: Plot[], trans: TranslationBundle): Promise<string | null> {
  const body = new Picker(plots, trans);
  const dialog = new Dialog<string>({
    title: trans.__('Open Dask Plot'),
    body,
    // This renderer leaves the list alone, where the usual one would style it as a drop-down.
    renderer: new (class extends Dialog.Renderer {
      override createBody(): Widget {
        body.addClass('jp-Dialog-body');
        return body;
      }
    })(),
    focusNodeSelector: 'input',
    buttons: [Dialog.cancelButton(), Dialog.okButton({ label: trans.__('Open') })],
  });
  body.node.querySelector('select')?.addEventListener('dblclick', () => dialog.resolve());
  const { button, value } = await dialog.launch();
  return (button.accept && value) || null;
}
