/** Lets the user drag a cluster from the sidebar to insert its code. */

import { MimeData } from '@lumino/coreutils';
import { Drag } from '@lumino/dragdrop';

import { ClusterModel } from '../model/clusters';
import { isReadable } from '../model/rules';
import { Inserter } from './inserter';

/** What a notebook takes as cells when they are dropped on it. */
const CELLS = 'application/vnd.jupyter.cells';
const THRESHOLD_PX = 5;

/** Lets a card in `panel` be dragged into a notebook, where it becomes the cell that connects. */
export function enableDragging(panel: HTMLElement, model: ClusterModel, inserter: Inserter): void {
  const start = (name: string, { clientX, clientY }: PointerEvent): void => {
    const cluster = model.find(name);
    if (!cluster || !isReadable(cluster)) {
      return;
    }
    const mimeData = new MimeData();
    const carry = (source: string): void =>
      mimeData.setData(CELLS, [{ cell_type: 'code', source, metadata: { trusted: true } }]);
    carry(cluster.snippet);
    // The kernel answers while the card is on its way.
    void inserter.connectingCode(cluster).then(carry);
    const dragImage = document.createElement('div');
    dragImage.className = 'dask-offload-drag-image';
    dragImage.textContent = name;
    const actions = { proposedAction: 'copy', supportedActions: 'copy' } as const;
    void new Drag({ mimeData, dragImage, ...actions }).start(clientX, clientY);
  };

  panel.addEventListener('pointerdown', down => {
    const target = down.target as Element;
    const name = target.closest<HTMLElement>('[data-name]')?.dataset.name;
    if (
      down.button !== 0 ||
      !name ||
      !target.closest('.dask-offload-grip') ||
      target.closest('button')
    ) {
      return;
    }
    const pressed = new AbortController();
    const { signal } = pressed;
    const onMove = (move: PointerEvent): void => {
      if (Math.hypot(move.clientX - down.clientX, move.clientY - down.clientY) >= THRESHOLD_PX) {
        pressed.abort();
        start(name, move);
      }
    };
    document.addEventListener('pointermove', onMove, { signal });
    document.addEventListener('pointerup', () => pressed.abort(), { signal });
    document.addEventListener('pointercancel', () => pressed.abort(), { signal });
  });
}
