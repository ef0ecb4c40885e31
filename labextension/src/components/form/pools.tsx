/** The pools beside the main one, and the button that adds one. */

import { closeIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { Site } from '../../api/types';
import { CommandIDs } from '../../commands/ids';
import { FormModel } from '../../model/form';
import { PoolForm } from '../../model/pool-form';
import { CommandButton, IconButton } from '../buttons';
import { useServices } from '../context';
import { AdvancedFields } from './advanced';
import { TextInput } from './fields';
import { JobFields } from './main';

export function Pools({ form, site }: { form: FormModel; site: Site }): JSX.Element | null {
  const { pools } = form;
  const element = React.useRef<HTMLDivElement>(null);
  const shown = React.useRef(pools.length);

  // The keyboard goes to a pool that was just added, and back from one that was removed.
  React.useEffect(() => {
    const wasEdited = form.draft.edits.pools !== undefined || !pools.length;
    if (wasEdited && pools.length > shown.current) {
      element.current?.querySelector<HTMLElement>('section:last-of-type input')?.focus();
    } else if (pools.length < shown.current && document.activeElement === document.body) {
      element.current?.querySelector<HTMLElement>(':scope > * > button')?.focus();
    }
    shown.current = pools.length;
  }, [form, pools.length]);

  const isWorthOffering = !form.isLive && (form.wanted.gpus > 0 || pools.length > 0);
  if (!pools.length && !isWorthOffering) {
    return null;
  }
  return (
    <div ref={element} className="dask-offload-pools">
      {pools.map(pool => (
        <PoolFields key={pool.draft.key} form={pool} site={site} />
      ))}
      {isWorthOffering && (
        <div>
          <CommandButton command={CommandIDs.formAddPool} />
        </div>
      )}
    </div>
  );
}

function PoolFields({ form, site }: { form: PoolForm; site: Site }): JSX.Element {
  const { trans } = useServices();
  const title = trans.__('Pool %1', form.name);
  return (
    <section className="dask-offload-pool" role="group" aria-label={title}>
      <div className="dask-offload-row">
        <h3 className="dask-offload-grow dask-offload-line">{title}</h3>
        {!form.isLive && (
          <IconButton
            icon={closeIcon}
            label={trans.__('Remove pool %1', form.name)}
            onClick={() => form.remove()}
          />
        )}
      </div>
      <TextInput form={form} field="name" label={trans.__('Pool name')} />
      <JobFields form={form} site={site} />
      <AdvancedFields form={form} site={site} />
    </section>
  );
}
