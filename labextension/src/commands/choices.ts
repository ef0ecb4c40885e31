/** The command behind the button under a refusal, which offloads the cell that chose a device. */

import { Notification } from '@jupyterlab/apputils';
import { CodeCell } from '@jupyterlab/cells';
import { INotebookTracker, NotebookActions } from '@jupyterlab/notebook';

import { codeCells, ensureLoader, moveCell } from '../editor/cells';
import { CommandIDs } from './ids';
import { Parts, textArgument } from './register';

const PLACE = /^[\w.-]+( --pool [\w.-]+)?$/;

export function addChoiceCommand({ app, trans }: Parts, notebooks: INotebookTracker): void {
  app.commands.addCommand(CommandIDs.offloadChoice, {
    label: trans.__('Offload the Cell That Chose a Device, and Run It'),
    execute: async args => {
      const [panel, place] = [notebooks.currentWidget, textArgument(args, 'place')];
      if (!panel || panel.model?.readOnly || !place || !PLACE.test(place)) {
        return false;
      }
      // A cell that ran before the extension was loaded is known only by its number.
      const id = textArgument(args, 'id');
      const [found, ...others] = codeCells(panel.content).filter(({ cell }) =>
        id ? cell.model.id === id : (cell as CodeCell).model.executionCount === args.number,
      );
      const refuse = (text: string): false => (Notification.warning(text), false);
      if (!found || others.length) {
        return refuse(trans.__('That cell cannot be found. Offload it with its own button.'));
      }
      if (found.place.isRooted || found.cell.model.getMetadata('editable') === false) {
        return refuse(
          trans.__('That cell stays in the notebook. Choose the device in a cell of its own.'),
        );
      }
      moveCell(found, place);
      ensureLoader(panel, found.cell);
      return NotebookActions.runCells(panel.content, [found.cell], panel.sessionContext);
    },
  });
}
