/** Buttons and menus, most of which run a command. */

import { classes, ellipsesIcon, LabIcon, MenuSvg } from '@jupyterlab/ui-components';
import { CommandRegistry } from '@lumino/commands';
import { ReadonlyJSONObject } from '@lumino/coreutils';
import * as React from 'react';

import { MenuGroups } from '../commands/ids';
import { useServices } from './context';

type ButtonProps = React.ButtonHTMLAttributes<HTMLButtonElement> & {
  look?: 'plain' | 'primary' | 'link' | 'icon';
};

export function Button({ look = 'plain', ...props }: ButtonProps): JSX.Element {
  const className = classes('dask-offload-button', `dask-offload-mod-${look}`);
  return <button type="button" {...props} className={className} />;
}

export function IconButton(props: ButtonProps & { icon: LabIcon; label: string }): JSX.Element {
  const { icon, label, ...rest } = props;
  return (
    <Button look="icon" aria-label={label} title={label} {...rest}>
      <icon.react tag="span" width="16px" height="16px" />
    </Button>
  );
}

/** A button that takes its label and its state from a command. */
export function CommandButton(
  props: ButtonProps & { command: string; args?: ReadonlyJSONObject },
): JSX.Element {
  const { command, args = {}, children, ...rest } = props;
  const { commands } = useServices();
  const enabled = commands.isEnabled(command, args);
  const label = commands.label(command, args);
  const icon = commands.icon(command, args);
  const behaviour = {
    // Not `disabled`, which would drop the keyboard focus while the command runs.
    'aria-disabled': !enabled,
    title: commands.caption(command, args) || undefined,
    onClick: (event: React.MouseEvent) => {
      event.preventDefault();
      // The second click of a double one may meet another button, as Stop in the place of Start.
      if (enabled && event.detail < 2) {
        void commands.execute(command, args);
      }
    },
  };
  return rest.look === 'icon' && icon instanceof LabIcon ? (
    <IconButton icon={icon} label={label} {...behaviour} title={behaviour.title ?? label} />
  ) : (
    <Button {...behaviour} {...rest}>
      {children ?? label}
    </Button>
  );
}

/** A menu of commands, each run with the same arguments. It serves for one opening. */
export function createMenu(
  commands: CommandRegistry,
  groups: MenuGroups,
  args?: ReadonlyJSONObject,
): MenuSvg {
  const menu = new MenuSvg({ commands });
  menu.addClass('jp-ThemedContainer');
  for (const group of groups) {
    menu.addItem({ type: 'separator' });
    group.forEach(command => menu.addItem({ command, args }));
  }
  // Later, since the menu still has to run the chosen command.
  menu.aboutToClose.connect(() => setTimeout(() => menu.dispose()));
  return menu;
}

export function MenuButton(props: {
  label: string;
  groups: MenuGroups;
  args?: ReadonlyJSONObject;
}): JSX.Element {
  const { label, groups, args } = props;
  const { commands } = useServices();
  const [isOpen, setOpen] = React.useState(false);

  const open = ({ currentTarget: button, detail: clicks }: React.MouseEvent<HTMLElement>): void => {
    const menu = createMenu(commands, groups, args);
    menu.aboutToClose.connect(() => {
      setOpen(false);
      button.focus();
    });
    const { left, bottom } = button.getBoundingClientRect();
    menu.open(left, bottom);
    setOpen(true);
    if (clicks === 0) {
      menu.activateNextItem();
    }
  };

  return (
    <IconButton
      icon={ellipsesIcon}
      label={label}
      aria-haspopup="menu"
      aria-expanded={isOpen}
      onClick={open}
    />
  );
}
