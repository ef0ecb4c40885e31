/** The React context that gives components their shared services. */

import { TranslationBundle } from '@jupyterlab/translation';
import { CommandRegistry } from '@lumino/commands';
import { createContext, useContext } from 'react';

import { DashboardModel } from '../dashboard/model';
import { ClusterModel } from '../model/clusters';

/** What every view in the panel may use. Views read the model, and act through commands. */
export interface Services {
  commands: CommandRegistry;
  model: ClusterModel;
  dashboards: DashboardModel;
  trans: TranslationBundle;
}

export const ServicesContext = createContext<Services | null>(null);

export function useServices(): Services {
  const services = useContext(ServicesContext);
  if (!services) {
    throw new Error('This view belongs inside a ServicesContext.');
  }
  return services;
}
