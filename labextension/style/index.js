import './panel.css';
import './controls.css';
import './card.css';
import './cell.css';
import './form.css';
import './log.css';
import './dashboard.css';
import './status.css';
