/** What a card shows even while it is folded, since it needs the user or keeps them waiting. */

import * as React from 'react';

import { Cluster } from '../api/types';
import { CommandIDs } from '../commands/ids';
import { isHeldUp, needsSomebody, sentenceOf } from '../model/glance';
import { arrangeJobs } from '../model/jobs';
import { CommandButton } from './buttons';
import { CardViews } from './card-views';
import { useServices } from './context';
import { Explanation, LogTail, Note, ProblemList } from './notes';
import { Words } from './words';

/** Every start waits for a moment, which must not make its card grow and shrink. */
const NOTABLE_WAIT_MS = 8000;
const MOST_MODULES_NAMED = 3;

/** What the notices say, so that the rest of the card need not. */
export interface Said {
  sentence: string;
  logTail: string | null;
  warnings: string[];
}

/** True once it has been so for a while, or if it was so from the first. */
function useLasting(isSo: boolean): boolean {
  const [hasLasted, setLasted] = React.useState(isSo);
  React.useEffect(() => {
    const timer = setTimeout(() => setLasted(isSo), isSo ? NOTABLE_WAIT_MS : 0);
    return () => clearTimeout(timer);
  }, [isSo]);
  return isSo && hasLasted;
}

export function useNotices(cluster: Cluster, views: CardViews): Said {
  const { attention, jobs, name, state, warnings } = cluster;
  const isWaiting = useLasting(isHeldUp(cluster));
  const isFaulty = state === 'failed' || (needsSomebody(attention) && state !== 'stopped');
  const failure = arrangeJobs(jobs).current.find(([job]) => job.log_tail)?.[0];
  return {
    sentence: isFaulty || isWaiting ? sentenceOf(cluster) : '',
    logTail: isFaulty ? (cluster.log_tail ?? failure?.log_tail ?? null) : null,
    warnings: warnings.filter(warning => !views.isDismissed(name, warning)),
  };
}

export function Notices(props: { cluster: Cluster; notices: Said; views: CardViews }): JSX.Element {
  const { cluster, notices, views } = props;
  const { attention, holder, name, state } = cluster;
  const { sentence, logTail, warnings } = notices;
  const { model, trans } = useServices();
  const refusal = views.scaling === name ? [] : model.refusal(name);
  const explanation = <Explanation attention={attention} text={sentence} />;
  return (
    <>
      {sentence && (state === 'failed' || needsSomebody(attention)) ? (
        <Note tone={state === 'failed' ? 'error' : 'warning'} isQuiet>
          {explanation}
        </Note>
      ) : (
        explanation
      )}
      {logTail && <LogTail text={logTail} label={trans.__('End of the log')} />}
      {holder && (
        <p className="dask-offload-muted">
          {trans.__('Another Jupyter server runs it: %1. Change it there.', holder)}
        </p>
      )}
      {warnings.map((warning, index) => (
        <Note key={index} tone="warning" onDismiss={() => views.dismiss(name, warning)}>
          <Words text={warning} />
        </Note>
      ))}
      <HeldJobs cluster={cluster} />
      <StaleModules cluster={cluster} />
      {refusal.length > 0 && (
        <Note tone="error" onDismiss={() => model.dismissRefusal(name)}>
          <ProblemList problems={refusal} />
        </Note>
      )}
    </>
  );
}

/** A job that would have been given back, were it not for what it holds. */
function HeldJobs({ cluster }: { cluster: Cluster }): JSX.Element | null {
  const { trans } = useServices();
  const [job, ...others] = cluster.jobs.filter(each => each.held);
  if (!job) {
    return null;
  }
  const more = trans._n('%1 more job is kept too.', '%1 more jobs are kept too.', others.length);
  const text = trans.__('Job %1: %2', job.id, job.explanation);
  return (
    <Note tone="warning">
      <p>
        <Words text={others.length ? `${text} ${more}` : text} />
      </p>
      <CommandButton command={CommandIDs.release} args={{ name: cluster.name, job: job.id }} />
    </Note>
  );
}

function StaleModules({ cluster }: { cluster: Cluster }): JSX.Element | null {
  const { trans } = useServices();
  const { name, stale_modules: modules } = cluster;
  const named = modules.slice(0, MOST_MODULES_NAMED).join(', ');
  const rest = modules.length - MOST_MODULES_NAMED;
  return modules.length ? (
    <Note tone="warning">
      <p title={modules.join(', ')}>
        {trans.__(
          'The workers run code from before your edits to %1.',
          rest > 0 ? trans.__('%1 and %2 more', named, rest) : named,
        )}
      </p>
      <CommandButton command={CommandIDs.reload} args={{ name }} />
    </Note>
  ) : null;
}
