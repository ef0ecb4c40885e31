/** The extension's icons. */

import { LabIcon } from '@jupyterlab/ui-components';

/** A scheduler above its workers. The theme recolours the `jp-icon3` class. */
export const clustersIcon = new LabIcon({
  name: 'dask-offload:clusters',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <g class="jp-icon3" fill="#616161">
      <rect x="7" y="2" width="10" height="7" rx="1.5"/>
      <path d="M11 9h2v2h8v5h-2v-3h-6v3h-2v-3H5v3H3v-5h8z"/>
      <rect x="1" y="16" width="6" height="6" rx="1.5"/>
      <rect x="9" y="16" width="6" height="6" rx="1.5"/>
      <rect x="17" y="16" width="6" height="6" rx="1.5"/>
    </g>
  </svg>`,
});

/** The bars of a task stream. */
export const plotIcon = new LabIcon({
  name: 'dask-offload:plot',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3 jp-icon-selectable" fill="#616161"
      d="M2 4h9v4H2zm11 0h6v4h-6zM5 10h5v4H5zm7 0h10v4H12zM2 16h13v4H2zm15 0h4v4h-4z"/>
  </svg>`,
});

/** A chip that something is sent up to. `style/cell.css` has it too, as the mark in the margin. */
export const offloadIcon = new LabIcon({
  name: 'dask-offload:offload',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3" fill="#616161" fill-rule="evenodd"
      d="M6 4h2V1h2v3h4V1h2v3h2l2 2v2h3v2h-3v4h3v2h-3v2l-2 2h-2v3h-2v-3h-4v3H8v-3H6l-2-2v-2H1v-2h3v-4H1V8h3V6zm6 2.5L7 12h3.5v5h3v-5H17z"/>
  </svg>`,
});
