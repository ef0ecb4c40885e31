/** Tabs of the main area that commands open, one for each thing that is shown. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { Dialog, MainAreaWidget, showDialog } from '@jupyterlab/apputils';
import { TranslationBundle } from '@jupyterlab/translation';
import { UUID } from '@lumino/coreutils';
import { Widget } from '@lumino/widgets';

/** Tabs of one kind. The first opens where `mode` says, and further ones join it. */
export class Tabs<T extends Widget = Widget> {
  private readonly open = new Map<string, MainAreaWidget<T>>();

  constructor(
    private readonly parts: { app: JupyterFrontEnd; trans: TranslationBundle },
    private readonly kind: string,
    private readonly mode: 'split-bottom' | 'tab-after',
  ) {}

  show(key: string, create: () => T, activate = true): MainAreaWidget<T> {
    const { app, trans } = this.parts;
    let widget = this.open.get(key);
    if (!widget) {
      widget = new MainAreaWidget({ content: create() });
      widget.id = `dask-offload-${this.kind}-${UUID.uuid4()}`;
      widget.disposed.connect(() => this.open.delete(key));
      const [other] = this.open.values();
      const where = other ? { mode: 'tab-after', ref: other.id } : { mode: this.mode };
      app.shell.add(widget, 'main', { ...where, activate } as Parameters<typeof app.shell.add>[2]);
      this.open.set(key, widget);
    }
    if (!widget.parent) {
      // Notebook 7 has room for one document only.
      widget.addClass('dask-offload-tab-dialog');
      const buttons = [Dialog.cancelButton({ label: trans.__('Close') })];
      void showDialog({ title: widget.title.label, body: widget, buttons });
    } else if (activate) {
      app.shell.activateById(widget.id);
    }
    return widget;
  }
}
