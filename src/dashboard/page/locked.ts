// Leads from the bare address to the page, in a browser that has been there. Storage is separate for each port.
import { PATH_ITEM } from './place.ts';

const path = localStorage.getItem(PATH_ITEM);
if (path && location.pathname === '/') location.replace(path + location.hash);
